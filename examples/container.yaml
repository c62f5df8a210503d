# Two web servers, as containers. They need Docker on the node, which pulls the image.
apiVersion: orch.io/v1
kind: Job
metadata:
  name: nginx
spec:
  groups:
    - name: web
      count: 2
      ports:
        - {name: http, to: 80}
      services:
        - name: nginx
          port: http
          checks:
            - http: {path: /}
              interval: 5s
      tasks:
        - name: server
          docker: {image: "nginx:1.27", ports: [http]}
          resources: {cpu: 100m, memory: 128Mi}
