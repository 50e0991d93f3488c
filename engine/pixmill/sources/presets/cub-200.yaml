# CUB-200 or NABirds
marker: ["image_class_labels.txt", "images.txt", "train_test_split.txt", "classes.txt", "images/"]
images: "images/{class}/{name}.jpg"
exclude: ["segmentations/**"]
strip: images
tables:
  ids: {file: images.txt, columns: [id, path], match: {path: "{class}/{name}.jpg"}}
  sides: {file: train_test_split.txt, columns: [id, train], match: {id: "{ids.id}"}}
  labels: {file: image_class_labels.txt, columns: [id, class], match: {id: "{ids.id}"}}
  names: {file: classes.txt, columns: [id, name], match: {id: "{labels.class}"}}
split: {from: "{sides.train}", map: {1: train, 0: test}}
targets:
  species: {kind: class, from: "{names.name}", format: names}
  outline: {kind: masks, file: "segmentations/{class}/{name}.png", values: binary}
