apiVersion: v1
kind: Service
metadata: {name: llm}
spec:
  selector: {app: llm}
  ports: [{port: 30000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  selector:
    matchLabels: {app: llm}
  template:
    metadata:
      labels: {app: llm}
    spec:
      containers:
        - name: server
          image: lmsysorg/sglang:v0.5.10
          command: [sglang, serve]
          args: [--model-path, /models/qwen3.5-122b-a10b-fp8, --tp-size, "4", --api-key, $(API_KEY)]
          env:
            - {name: SGLANG_ENABLE_SPEC_V2, value: "1"}
            - name: API_KEY
              valueFrom:
                secretKeyRef: {name: llm, key: api-key}
          resources:
            limits: {nvidia.com/gpu: 4}
          volumeMounts: [{name: models, mountPath: /models}]
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models}
