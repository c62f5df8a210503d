apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.example.com
spec:
  group: example.com
  names: {kind: Site, plural: sites, singular: site}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.readyReplicas}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Wanted, type: integer, jsonPath: .spec.replicas}
        - {name: Serving, type: integer, jsonPath: .status.readyReplicas}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A few static files, served over HTTP.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [files]
              properties:
                replicas:
                  description: How many servers to run.
                  type: integer
                  minimum: 0
                  maximum: 100
                  default: 1
                files:
                  description: What to serve.
                  type: array
                  minItems: 1
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [path]
                  items:
                    type: object
                    required: [path, content]
                    properties:
                      path:
                        description: Where it is served, such as `css/main.css`.
                        type: string
                        pattern: '^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$'
                      content:
                        description: Its text, which is served as it stands.
                        type: string
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                readyReplicas:
                  description: How many servers are healthy.
                  type: integer
                conditions:
                  description: "`Ready` is true once every server has the current files."
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
