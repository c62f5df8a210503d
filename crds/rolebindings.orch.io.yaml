# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolebindings.orch.io
spec:
  group: orch.io
  names:
    kind: RoleBinding
    listKind: RoleBindingList
    plural: rolebindings
    singular: rolebinding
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
            - RoleBinding
          metadata:
            type: object
          spec:
            type: object
            properties:
              role:
                type: string
                description: The name of a Role, or one of `view`, `edit`, `logs`, `exec`, `read-secrets`, `write-secrets` and `admin`.
              namespaces:
                type: array
                items:
                  type: string
                description: Where it holds. `*` is every namespace, and also the kinds that have none.
              users:
                type: array
                items:
                  type: string
                description: The users that get it.
              groups:
                type: array
                items:
                  type: string
                description: The groups whose members get it.
            required:
            - role
            - namespaces
            description: What is given, where and to whom.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        description: Gives a role to users and groups, in some namespaces or in the whole cluster.
