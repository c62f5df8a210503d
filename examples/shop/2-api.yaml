apiVersion: orch.io/v1
kind: Job
metadata:
  name: api
spec:
  dependsOn:
    - {job: migrate, condition: complete}
  spreads:
    - attribute: node.name
  update:
    maxParallel: 1
    minHealthyTime: 1s
    autoRevert: true
  groups:
    - name: api
      count: 3
      volumes:
        - {name: data, source: shop}
      ports:
        - name: http
      services:
        - name: api
          port: http
          checks:
            - http: {path: /}
              interval: 5s
              timeout: 5s
      tasks:
        - name: api
          process:
            command: python3
            args: [local/api.py]
          env: {RELEASE: spring}
          secrets: [shop]
          volumeMounts:
            - {volume: data, destination: data}
          # Time for the proxy to let go of an instance, and for its last requests to finish.
          shutdownDelay: 5s
          resources: {cpu: 100m, memory: 96Mi}
          templates:
            - env: true
              data: |
                SIGNING_KEY={{ secret "shop" "signing-key" | toJSON }}
            - destination: local/api.py
              data: |
                import hmac, json, os, sqlite3
                from contextlib import closing
                from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

                class Shop(BaseHTTPRequestHandler):
                    def do_GET(self) -> None:
                        with closing(sqlite3.connect("data/shop.db")) as database:
                            products = dict(database.execute("select name, cents from products"))
                        key = os.environ["SIGNING_KEY"].encode()
                        body = json.dumps({
                            "products": products,
                            "signature": hmac.new(key, json.dumps(products).encode(), "sha256").hexdigest(),
                            "release": os.environ["RELEASE"],
                            "node": os.environ["ORCH_NODE_NAME"],
                        }).encode()
                        self.send_response(200)
                        self.send_header("Content-Length", str(len(body)))
                        self.end_headers()
                        self.wfile.write(body)

                ThreadingHTTPServer.request_queue_size = 256
                ThreadingHTTPServer((os.environ["ORCH_IP_http"], int(os.environ["ORCH_PORT_http"])), Shop).serve_forever()
