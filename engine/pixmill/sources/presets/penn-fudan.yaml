# Penn-Fudan
marker: ["PedMasks/", "PNGImages/"]
note: its masks number the people, who are all one class
images: "PNGImages/{name}.png"
exclude: ["PedMasks/**"]
targets:
  mask: {kind: masks, file: "PedMasks/{name}_mask.png", values: binary, classes: [background, person]}
