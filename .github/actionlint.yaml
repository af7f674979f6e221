self-hosted-runner:
  labels: [npu]
