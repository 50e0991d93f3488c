# LEVIR-CD
marker: ["train/A/", "train/B/", "train/label/"]
note: each image of A is paired with the later one of B, and its mask shows what has changed
images:
  train: "train/A/{name}.{ending}"
  val: "val/A/{name}.{ending}"
  test: "test/A/{name}.{ending}"
targets:
  change: {kind: masks, file: "{folder}/../label/{name}.png", values: binary, classes: [background, change]}
  after: {kind: image, file: "{folder}/../B/{filename}"}
