# An example app, which knows nothing of offloadd. Yours takes its place.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml]
