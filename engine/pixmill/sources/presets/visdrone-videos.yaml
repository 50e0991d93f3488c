# VisDrone videos
marker: ["VisDrone*-train/sequences/"]
note: its tracks are not read
images: {train: "*-train/sequences/{video}/*", val: "*-val/sequences/{video}/*", test: "*-test*/sequences/{video}/*"}
group: "{video}"
