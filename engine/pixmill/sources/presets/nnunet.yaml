# nnU-Net
marker: ["imagesTr/", "labelsTr/", "dataset.json"]
images: {train: "imagesTr/{name}_0000.*", test: "imagesTs/{name}_0000.*"}
exclude: ["labelsTr/**", "labelsTs/**"]
targets:
  mask:
    kind: masks
    file: {from: "{folder}/{name}.*", replace: {/imagesT: /labelsT}}
    classes: dataset.json
    missing: {test: skip}
