# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: evaluations.orch.io
spec:
  group: orch.io
  names:
    kind: Evaluation
    listKind: EvaluationList
    plural: evaluations
    singular: evaluation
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
            - Evaluation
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
                description: The job, at the version that it had.
              triggeredBy:
                type: string
                description: 'In one word: `Apply`, `Scale`, `Undo`, `Restart`, or the reason for the plan''s first step.'
            required:
            - jobRef
            - triggeredBy
            description: Why the job was looked at.
          status:
            type: object
            properties:
              phase:
                description: Whether it is done.
                type: string
                enum:
                - Pending
                - Blocked
                - Complete
              finishedAt:
                type: string
                format: date-time
                description: When it became `Complete`.
              plan:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    place:
                      type: integer
                      minimum: 0
                      description: New allocations in empty slots.
                    canary:
                      type: integer
                      minimum: 0
                      description: New canaries.
                    replace:
                      type: integer
                      minimum: 0
                      description: Allocations that give way to a new one, or to a promoted canary.
                    inPlace:
                      type: integer
                      minimum: 0
                      description: Allocations moved to the new version without a restart.
                    stop:
                      type: integer
                      minimum: 0
                      description: Allocations stopped with nothing taking their place.
                  description: How many of each step a plan takes for one group.
                description: What the scheduler decided, by group.
              unplaced:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    count:
                      type: integer
                      minimum: 0
                      description: How many instances.
                    nodes:
                      type: integer
                      minimum: 0
                      description: How many nodes the cluster has.
                    ruledOut:
                      type: object
                      additionalProperties:
                        type: integer
                        minimum: 0
                      description: How many nodes each constraint or resource ruled out. A node counts once, for its first.
                    refusal:
                      type: string
                      description: 'Why the namespace holds some or all of them back: its quota, or what it does not allow.'
                  required:
                  - count
                  - nodes
                  description: Why some of a group's instances found no node.
                description: What could not be placed, by group.
            required:
            - phase
            description: What came of it.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        - status
        description: A record of one scheduling decision. A job has at most one pending and one blocked.
