apiVersion: example.com/v1
kind: Site
metadata:
  name: hello
spec:
  replicas: 2
  files:
    - path: index.html
      content: |
        <link rel="stylesheet" href="css/main.css">
        <h1>Hello from orch</h1>
    - path: css/main.css
      content: |
        h1 { font-family: sans-serif }
