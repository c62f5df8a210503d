# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tokens.orch.io
spec:
  group: orch.io
  names:
    kind: Token
    listKind: TokenList
    plural: tokens
    singular: token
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
            - Token
          metadata:
            type: object
          spec:
            type: object
            properties:
              user:
                type: string
                description: The user, as role bindings and the audit log name it.
              groups:
                type: array
                items:
                  type: string
                description: The user's groups.
              enrol:
                type: object
                properties:
                  node:
                    type: string
                    description: The only name that it can enrol. Absent means any.
                description: Makes it a token that can enrol nodes and do nothing else.
              ttl:
                x-kubernetes-int-or-string: true
                description: 'How long after its creation it expires: 24 hours by default, and at most 366 days.'
            description: Whom it stands for, and for how long. It cannot be changed.
          status:
            type: object
            properties:
              expiresAt:
                type: string
                format: date-time
                description: When it stops working, and is deleted.
              value:
                type: string
                description: What its holder sends. Only the answer to its creation has it.
              caHash:
                type: string
                description: Beside an enrolment token's value, what `orchd join` takes as `--ca-hash`.
            description: Set by the server.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        description: A bearer token. Deleting it revokes it.
