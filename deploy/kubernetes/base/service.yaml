apiVersion: v1
kind: Service
metadata:
  name: riceleaf
spec:
  selector: { app: riceleaf }
  ports:
    - { name: http, port: 80, targetPort: http }
