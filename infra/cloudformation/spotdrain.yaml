AWSTemplateFormatVersion: "2010-09-09"
Description: The SQS queue that spotdrain reads, and the EventBridge rule that sends it Spot warnings.

Resources:
  Queue:
    Type: AWS::SQS::Queue
    # A notice is worthless within minutes, so the queue holds nothing to keep.
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # Any delay comes out of the instance's two minutes.
      DelaySeconds: 0
      # EventBridge cannot write to a queue that is encrypted with the aws/sqs KMS key.
      SqsManagedSseEnabled: true

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues:
        - !Ref Queue
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Whoever can write to the queue can drain a Node.
          - Sid: AllowOurRules
            Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt SpotWarningRule.Arn
          - Sid: DenyWithoutTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Queue.Arn
            Condition:
              Bool:
                aws:SecureTransport: "false"

  SpotWarningRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Sends EC2 Spot interruption warnings to spotdrain.
      State: ENABLED
      EventPattern:
        source:
          - aws.ec2
        detail-type:
          - EC2 Spot Instance Interruption Warning
      Targets:
        - Id: spotdrain
          Arn: !GetAtt Queue.Arn

Outputs:
  QueueUrl:
    Description: The value for `spotdrain run --queue`.
    Value: !Ref Queue
  QueueArn:
    Description: The resource to name in spotdrain's IAM policy.
    Value: !GetAtt Queue.Arn
