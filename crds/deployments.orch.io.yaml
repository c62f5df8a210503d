# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deployments.orch.io
spec:
  group: orch.io
  names:
    kind: Deployment
    listKind: DeploymentList
    plural: deployments
    singular: deployment
  scope: Namespaced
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
            - Deployment
          metadata:
            type: object
          spec:
            type: object
            properties:
              jobRef:
                type: object
                properties:
                  name:
                    type: string
                    description: The job's name, in the referring object's namespace.
                  uid:
                    type: string
                    description: 'The job''s UID: a job that was purged and created again has another.'
                  version:
                    type: integer
                    minimum: 0
                    description: The version's number.
                required:
                - name
                - uid
                - version
                description: The job version.
            required:
            - jobRef
            description: What is being rolled out.
          status:
            type: object
            properties:
              phase:
                description: Where it is in its life.
                type: string
                enum:
                - Running
                - Paused
                - Successful
                - Failed
                - Cancelled
              message:
                type: string
                description: What it is waiting for, or why it ended.
              finishedAt:
                type: string
                format: date-time
                description: When it reached a terminal phase.
              groups:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    desired:
                      type: integer
                      minimum: 0
                      description: How many instances the group should have.
                    canaries:
                      type: integer
                      minimum: 0
                      description: How many canaries must be healthy before promotion.
                    promoted:
                      type: boolean
                      description: Whether its canaries were promoted.
                    updated:
                      type: integer
                      minimum: 0
                      description: How many instances, canaries among them, are up to date.
                    healthy:
                      type: integer
                      minimum: 0
                      description: How many of those are healthy.
                    mostHealthy:
                      type: integer
                      minimum: 0
                      description: The most that `healthy` has been. Only passing it counts as progress.
                    waitingSince:
                      type: string
                      format: date-time
                      description: When the progress deadline began. Absent while the group is done or waits for a person.
                  required:
                  - desired
                  - updated
                  - healthy
                  description: One group's progress in a rollout.
                description: Each group's progress.
            required:
            - phase
            description: How far it is.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        - status
        description: The rollout of one version of a service or system job.
