# GOT-10k
marker: ["train/*/groundtruth.txt"]
note: its tracks are not read
images: {train: "train/{video}/*", val: "val/{video}/*", test: "test/{video}/*"}
group: "{video}"
