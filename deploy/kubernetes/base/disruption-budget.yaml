apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: riceleaf
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: riceleaf }
