# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: roles.orch.io
spec:
  group: orch.io
  names:
    kind: Role
    listKind: RoleList
    plural: roles
    singular: role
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
            - Role
          metadata:
            type: object
          spec:
            type: object
            properties:
              rules:
                type: array
                items:
                  description: Allows each of the verbs on each of the kinds.
                  type: object
                  properties:
                    apiGroups:
                      description: The kinds' API groups, or `*`. Absent means `orch.io`.
                      type: array
                      items:
                        type: string
                    kinds:
                      description: Plurals, such as `jobs`. `*` leaves out secrets, tokens, roles and role bindings, and allows no write outside namespaces.
                      type: array
                      items:
                        type: string
                    verbs:
                      description: What may be done with them.
                      type: array
                      items:
                        description: Something that can be done with a kind.
                        type: string
                        enum:
                        - get
                        - list
                        - watch
                        - create
                        - update
                        - delete
                        - logs
                        - exec
                        - '*'
                  required:
                  - kinds
                  - verbs
                description: What any of them allows is allowed.
            required:
            - rules
            description: Its rules.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        description: What may be done. A role binding says by whom, and where.
