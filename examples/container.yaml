# Two web servers, as containers. They need Docker on the node, which pulls the image.
apiVersion: orch.io/v1
kind: Job
metadata:
  name: httpd
spec:
  update: {minHealthyTime: 1s}
  groups:
    - name: web
      count: 2
      ports:
        - {name: http, to: 8080}
      services:
        - name: httpd
          port: http
          checks:
            - http: {path: /}
              interval: 5s
      tasks:
        - name: server
          docker:
            image: busybox:1.37
            command: busybox
            args:
              - sh
              - -c
              - |
                echo "hello from ${ORCH_ALLOC_ID}" > /index.html
                trap exit TERM
                busybox httpd -f -h / -p ${ORCH_PORT_http} &
                wait
            ports: [http]
          resources: {cpu: 100m, memory: 32Mi}
