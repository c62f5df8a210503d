# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: events.orch.io
spec:
  group: orch.io
  names:
    kind: Event
    listKind: EventList
    plural: events
    singular: event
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
            - Event
          metadata:
            type: object
          spec:
            type: object
            properties:
              regarding:
                type: object
                properties:
                  apiVersion:
                    type: string
                    description: Its `apiVersion`. Absent for orch's own kinds.
                  kind:
                    type: string
                    description: Its kind, or `Key` for a damaged value in etcd.
                  name:
                    type: string
                    description: Its name.
                  uid:
                    type: string
                    description: Its UID. The API fills it in when it is left out.
                required:
                - kind
                - name
                description: What it happened to.
              type:
                description: Whether it needs attention.
                type: string
                enum:
                - Normal
                - Warning
              reason:
                type: string
                description: What, in one word.
              message:
                type: string
                description: What and why.
            required:
            - regarding
            - type
            - reason
            - message
            description: What happened.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        description: Something that happened to an object, at its `creationTimestamp`. It is in the object's namespace, or in `default` if that has none.
