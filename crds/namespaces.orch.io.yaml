# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespaces.orch.io
spec:
  group: orch.io
  names:
    kind: Namespace
    listKind: NamespaceList
    plural: namespaces
    singular: namespace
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
            - Namespace
          metadata:
            type: object
        required:
        - apiVersion
        - kind
        - metadata
        description: A space of job names. It can be deleted once it holds no job.
