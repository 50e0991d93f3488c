# Cityscapes
marker: ["leftImg8bit/", "gtFine/"]
note: took the 19 classes of its benchmark, and left out test, whose masks are dummies
images:
  train: "leftImg8bit/train/{city}/{name}_leftImg8bit.png"
  val: "leftImg8bit/val/{city}/{name}_leftImg8bit.png"
exclude: ["leftImg8bit/test/**", "gtFine/**"]
targets:
  mask:
    kind: masks
    file: "gtFine/*/{city}/{name}_gtFine_labelIds.png"
    ignore: [0, 1, 2, 3, 4, 5, 6, 9, 10, 14, 15, 16, 18, 29, 30]
    classes: {7: road, 8: sidewalk, 11: building, 12: wall, 13: fence, 17: pole, 19: traffic light, 20: traffic sign,
      21: vegetation, 22: terrain, 23: sky, 24: person, 25: rider, 26: car, 27: truck, 28: bus, 31: train,
      32: motorcycle, 33: bicycle}
