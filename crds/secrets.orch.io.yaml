# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secrets.orch.io
spec:
  group: orch.io
  names:
    kind: Secret
    listKind: SecretList
    plural: secrets
    singular: secret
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
            - Secret
          metadata:
            type: object
          data:
            type: object
            additionalProperties:
              type: string
            description: The values, in base64. Only a read of one secret has them.
          stringData:
            type: object
            additionalProperties:
              type: string
            description: Values as plain text, for writing only. They override those in `data`.
          keys:
            type: array
            items:
              type: string
            description: Keys whose values are left out, as in lists and watches. In a write, they keep their stored values.
        required:
        - apiVersion
        - kind
        - metadata
        description: Values that only the tasks which name it can read.
