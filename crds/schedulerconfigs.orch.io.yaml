# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerconfigs.orch.io
spec:
  group: orch.io
  names:
    kind: SchedulerConfig
    listKind: SchedulerConfigList
    plural: schedulerconfigs
    singular: schedulerconfig
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
            enum:
            - orch.io/v1
            description: The version of the API that the object is written for.
          kind:
            type: string
            enum:
            - SchedulerConfig
          metadata:
            type: object
          spec:
            type: object
            properties:
              algorithm:
                description: Which of the nodes with room is chosen.
                type: string
                enum:
                - binpack
                - spread
              preemption:
                type: object
                properties:
                  system:
                    type: boolean
                    description: Whether system jobs may.
                  sysbatch:
                    type: boolean
                    description: Whether sysbatch jobs may.
                  service:
                    type: boolean
                    description: Whether service jobs may.
                  batch:
                    type: boolean
                    description: Whether batch jobs may.
                description: Which types of job may preempt work of a lower priority.
            description: The settings.
        required:
        - apiVersion
        - kind
        - metadata
        description: How the scheduler places work. There is at most one, named `default`; without it the defaults hold.
