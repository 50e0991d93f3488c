# Oxford Flowers-102
marker: ["imagelabels.mat", "setid.mat", "jpg/"]
images: "jpg/image_{n:d}.jpg"
exclude: ["segmim/**"]
strip: jpg
tables:
  labels: {file: imagelabels.mat, match: {"#": "{n:d}"}}
  train: {file: {train: setid.mat}, match: {trnid: "{n:d}"}}
  val: {file: {val: setid.mat}, match: {valid: "{n:d}"}}
  test: {file: {test: setid.mat}, match: {tstid: "{n:d}"}}
split: ["{train.split}", "{val.split}", "{test.split}"]
targets:
  label: {kind: class, from: "{labels.labels}", format: names}
