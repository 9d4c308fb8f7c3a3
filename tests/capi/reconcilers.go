package main

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/core/reconcilers/cluster"
	"sigs.k8s.io/cluster-api/core/reconcilers/machine"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment"
	"sigs.k8s.io/cluster-api/core/reconcilers/machineset"
	"sigs.k8s.io/cluster-api/core/setup"
	"sigs.k8s.io/cluster-api/util/index"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
)

const (
	// Cluster API's defaults.
	remoteConnectionGracePeriod = 50 * time.Second
	remoteConditionsGracePeriod = 5 * time.Minute
	workloadClientQPS           = 20
	workloadClientBurst         = 30

	// Enough for a test's Machines to drain side by side.
	workersPerReconciler = 10
)

type reconciler interface {
	SetupWithManager(context.Context, ctrl.Manager, controller.Options) error
}

func addReconcilers(ctx context.Context, mgr ctrl.Manager) error {
	// Without these indexes, a Node's events never reach its Machine.
	if err := index.AddDefaultIndexes(ctx, mgr); err != nil {
		return fmt.Errorf("adding the indexes: %w", err)
	}
	options := controller.Options{MaxConcurrentReconciles: workersPerReconciler}
	workloadClusters, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: mgr.GetAPIReader(),
		Cache:        setup.ClusterCacheCacheOptions(),
		Client:       setup.ClusterCacheClientOptions(programName, workloadClientQPS, workloadClientBurst),
	}, options)
	if err != nil {
		return fmt.Errorf("setting up the cache of workload clusters: %w", err)
	}

	cached, live := mgr.GetClient(), mgr.GetAPIReader()
	for _, each := range []reconciler{
		&cluster.Reconciler{
			Client:                      cached,
			APIReader:                   live,
			ClusterCache:                workloadClusters,
			RemoteConnectionGracePeriod: remoteConnectionGracePeriod,
		},
		&machine.Reconciler{
			Client:                      cached,
			APIReader:                   live,
			ClusterCache:                workloadClusters,
			RemoteConditionsGracePeriod: remoteConditionsGracePeriod,
		},
		&machineset.Reconciler{Client: cached, APIReader: live, ClusterCache: workloadClusters},
		&machinedeployment.Reconciler{Client: cached, APIReader: live},
	} {
		if err := each.SetupWithManager(ctx, mgr, options); err != nil {
			return fmt.Errorf("setting up %T: %w", each, err)
		}
	}
	return nil
}
