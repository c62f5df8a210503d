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
                  kind:
                    type: string
                    description: '`Job` or `Node`.'
                  name:
                    type: string
                    description: Its name.
                  uid:
                    type: string
                    description: Its UID.
                required:
                - kind
                - name
                - uid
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
        description: Something that happened to a job or a node, at its `creationTimestamp`. Events about nodes are in the default namespace.
