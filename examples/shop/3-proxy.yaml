apiVersion: orch.io/v1
kind: Job
metadata:
  name: proxy
spec:
  dependsOn:
    - {job: api, condition: healthy}
  update:
    minHealthyTime: 1s
  groups:
    - name: proxy
      ports:
        - {name: http, static: 8088}
      services:
        - name: shop
          port: http
          checks:
            - tcp: {}
      tasks:
        - name: nginx
          process:
            command: nginx
            args: [-p, ., -e, stderr, -c, local/nginx.conf]
          killSignal: SIGQUIT
          resources: {cpu: 100m, memory: 64Mi}
          templates:
            - destination: local/nginx.conf
              changeMode: signal
              changeSignal: SIGHUP
              data: |
                daemon off;
                pid tmp/nginx.pid;
                error_log stderr;
                events {}
                http {
                  access_log off;
                  client_body_temp_path tmp/body;
                  proxy_temp_path tmp/proxy;
                  fastcgi_temp_path tmp/fastcgi;
                  scgi_temp_path tmp/scgi;
                  uwsgi_temp_path tmp/uwsgi;
                  upstream api {
                  {{- range service "api" }}
                    server {{ .Address }}:{{ .Port }} max_fails=0;
                  {{- else }}
                    server 127.0.0.1:1 down;
                  {{- end }}
                  }
                  server {
                    listen {{ env "ORCH_ADDR_http" }};
                    location / {
                      proxy_pass http://api;
                      proxy_next_upstream off;
                    }
                  }
                }
