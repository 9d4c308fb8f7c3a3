//! Drains Kubernetes Nodes before EC2 takes their instances back.
