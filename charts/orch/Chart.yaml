apiVersion: v2
name: orch
description: orch's controllers, with an etcd, optional agents and an optional bridge for Job objects
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
