apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: downloads
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: downloads}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Pods
      pods:
        metric: {name: offloadd_transfers_active}
        target: {type: AverageValue, averageValue: "500"}
  behavior:
    # Removing a pod cuts the downloads that outlast its drain, so do it seldom.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
