# DIV2K
marker: ["DIV2K_train_HR/", "DIV2K_train_LR_bicubic/X4/"]
note: each image is a bicubic X4 one, paired with its original; --pack keeps them at their own sizes
images:
  train: "DIV2K_train_LR_bicubic/X4/{name}x4.png"
  val: "DIV2K_valid_LR_bicubic/X4/{name}x4.png"
exclude: ["DIV2K_*_LR_*/X2/**", "DIV2K_*_LR_*/X3/**", "DIV2K_*_LR_unknown/**"]
targets:
  original: {kind: image, file: ["DIV2K_train_HR/{name}.png", "DIV2K_valid_HR/{name}.png"]}
