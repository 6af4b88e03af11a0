apiVersion: apps/v1
kind: Deployment
metadata:
  name: riceleaf
spec:
  # A surge would wait for a spare GPU.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: riceleaf
          env:
            - { name: RICELEAF_DEVICE, value: cuda }
          # Photos are decoded on the CPU, so it takes several cores to keep a GPU busy.
          resources:
            requests: { cpu: "8", memory: 4Gi }
            limits: { cpu: "8", memory: 6Gi, nvidia.com/gpu: "1" }
