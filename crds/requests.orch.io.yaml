# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: requests.orch.io
spec:
  group: orch.io
  names:
    kind: Request
    listKind: RequestList
    plural: requests
    singular: request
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
            - Request
          metadata:
            type: object
          spec:
            type: object
            properties:
              action:
                description: What to do.
                type: string
                enum:
                - StopAllocation
                - Promote
                - Pause
                - Resume
                - Fail
                - CollectGarbage
              job:
                type: string
                description: The job, for the actions on a rollout.
              group:
                type: string
                description: For `Promote`, the one group to promote. Absent promotes all.
              allocation:
                type: string
                description: For `StopAllocation`, the allocation's name.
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
                description: The job version that the wish was checked against. Set by the server.
            required:
            - action
            description: The wish.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        description: A wish for a loop. It is deleted by the change that serves it.
