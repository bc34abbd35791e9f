task: brier
model: { backbone: plain, depth: 3 }
image: { size: [28, 28] }
batch: 48
steps: 300
optimizer: { kind: adam, lr: 0.01 }
schedule: { kind: cosine }
