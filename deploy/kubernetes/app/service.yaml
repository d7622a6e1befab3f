apiVersion: v1
kind: Service
metadata:
  name: downloads
spec:
  selector: {app: downloads}
  ports:
    - {name: http, port: 80, targetPort: http}
