# ADE20K
marker: ["objectInfo150.txt", "images/training/", "annotations/training/"]
note: the label 0 is ignored, so the class "1" has the id 0
images: {train: "images/training/{name}.jpg", val: "images/validation/{name}.jpg"}
exclude: ["annotations/**", "annotations_instance/**"]
targets:
  mask: {kind: masks, file: ["annotations/training/{name}.png", "annotations/validation/{name}.png"], values: ids, ignore: [0]}
