# MOT Challenge
marker: ["train/*/seqinfo.ini"]
note: its tracks are not read
images: {train: "train/{video}/img1/*", test: "test/{video}/img1/*"}
group: "{video}"
