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
          spec:
            type: object
            properties:
              allow:
                type: object
                properties:
                  unsandboxed:
                    type: boolean
                    description: 'Processes without `sandbox: true`, or with a `user`.'
                  privileged:
                    type: boolean
                    description: Containers that are privileged, add capabilities, join a network of the node, raise their priority or log through the Docker daemon to elsewhere.
                  hostPaths:
                    type: boolean
                    description: Host volumes, device files, and bind mounts from outside the task's own `local/` and `secrets/`.
                description: The ways in which its tasks may reach into a node. Absent allows none.
              quota:
                type: object
                properties:
                  cpu:
                    x-kubernetes-int-or-string: true
                    description: In cores (`0.5`) or thousandths of a core (`500m`).
                  memory:
                    x-kubernetes-int-or-string: true
                    description: With a unit, such as `64Gi`.
                  allocations:
                    type: integer
                    minimum: 0
                    description: How many allocations.
                description: The most that its allocations may reserve together.
            description: The rules.
          status:
            type: object
            properties:
              used:
                type: object
                properties:
                  cpu:
                    x-kubernetes-int-or-string: true
                    description: Their CPU.
                  memory:
                    x-kubernetes-int-or-string: true
                    description: Their memory.
                  allocations:
                    type: integer
                    minimum: 0
                    description: Their number.
                required:
                - cpu
                - memory
                - allocations
                description: What counts against its quota.
            required:
            - used
            description: Worked out for each get and list of a namespace that has a quota, and never stored.
        required:
        - apiVersion
        - kind
        - metadata
        description: A space of job names, with the rules for its jobs. It can be deleted once it holds no job.
