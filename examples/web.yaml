# Three web servers, as processes. They need python3 on the node.
apiVersion: orch.io/v1
kind: Job
metadata:
  name: web
spec:
  type: service                # service | batch | system | sysbatch
  datacenters: [dc1]           # default: any
  update:                      # a group may override it
    maxParallel: 1
    canary: 1
    autoPromote: true
    autoRevert: true
    minHealthyTime: 1s
    healthyDeadline: 5m
    progressDeadline: 10m
  groups:
    - name: web
      count: 3
      constraints:
        - {attribute: attr.kernel.name, operator: "=", value: linux}
      ports:
        - name: http           # `static: 8080` pins it
      services:
        - name: web
          port: http
          checks:
            - http: {path: /}
              interval: 5s
      tasks:
        - name: server
          process:             # or  docker: {image: "nginx:1.27", ports: [http]}
            command: python3
            sandbox: false
            args: [-m, http.server, "${ORCH_PORT_http}"]
          env: {GREETING: hello}
          resources: {cpu: 100m, memory: 64Mi}
