# Scales on downloads in flight. The cluster needs an adapter that serves the custom metrics API.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [hpa.yaml]
