path: .
train: list.txt
val: [images]
nc: 2
names:
  0: cat
  1: hot dog
