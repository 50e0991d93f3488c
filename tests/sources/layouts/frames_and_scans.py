"""Public sets of videos' frames, people, and medical images, in miniature."""

import json

from sources.layouts.miniature import HALVES, IDS, PAIRS, images, layout, left_out, lines, listed

TRAIN = dict.fromkeys(HALVES, "train")


@layout()
def mot17():
    files = images("{split}/MOT17-{k:02}-DPM/img1/000001.jpg", HALVES, None)
    return files | {path.replace("img1/000001.jpg", "seqinfo.ini"): "[Sequence]\n" for path in files}


@layout()
def got_10k():
    files = images("{split}/GOT-10k_{k:06}/00000001.jpg", HALVES, None)
    return files | {path.replace("00000001.jpg", "groundtruth.txt"): "1,2,3,4\n" for path in files}


@layout()
def visdrone_videos():
    return images("VisDrone2019-MOT-{split}/sequences/uav{k:07}_v/0000001.jpg", HALVES, None)


@layout()
def lasot():
    return {
        **images("{c}/{c}-{n}/img/00000001.jpg", HALVES),
        "training_set.txt": listed("{c}-{n}", HALVES, "train"),
        "testing_set.txt": listed("{c}-{n}", HALVES, "test"),
    }


@layout()
def ucf_101_frames():
    return {
        **images("frames/{c}/v_{c}_g0{n}/img_00001.jpg", HALVES),
        **images("frames/{c}/v_{c}_g0{n}/img_00002.jpg", HALVES),
        "lists/trainlist01.txt": listed("{c}/v_{c}_g0{n}.avi {one}", HALVES, "train"),
        "lists/testlist01.txt": listed("{c}/v_{c}_g0{n}.avi", HALVES, "test"),
    }


@layout(choice="jester-train.csv")
def jester():
    lists = {f"jester-{split}.csv": listed("{one}{n};{c}", HALVES, split) for split in ("train", "test")}
    return {**images("frames/{one}{n}/00001.jpg", HALVES), **images("frames/{one}{n}/00002.jpg", HALVES), **lists}


@layout(choice="labeled_studies")
def mura():
    files = images("MURA/{split}/XR_{n}/patient{id}{n}/study1/image1.png", HALVES, "{id}")
    for split in "train", "test":
        row = f"MURA/{split}/XR_{{n}}/patient{{id}}{{n}}/study1/,{{id}}"
        files[f"MURA/{split}_labeled_studies.csv"] = listed(row, HALVES, split)
    return files


@layout()
def lfw():
    return {**images("lfw/{c}/{c}_000{n}.jpg"), "peopleDevTrain.txt": "3\nant\t4\nbee\t4\ncow\t4\n"}


@layout(choice="--label-pattern")
def utkface():
    return images("UTKFace/2{id}_1_0_2017010915055733{n}.jpg.chip.jpg", name="2{id}")


@layout(choice="--no-boxes")
def breast_ultrasound():
    return {**images("{c}/{c} ({n}).png"), **left_out(images("{c}/{c} ({n})_mask.png"))}


@layout(choice="train.csv")
def humpback_whales():
    table = "Image,Id\n" + listed("0a{id}f{n}.jpg,{c}", TRAIN, "train")
    return {**images("train/0a{id}f{n}.jpg", TRAIN), "train.csv": table}


@layout()
def google_landmarks():
    return images("train/{id}/{n}/a/{id}{n}a0c4e5f6a7b8c9d.jpg", TRAIN, None)


@layout(choice="--label-column none")
def waterbirds():
    splits = {1: "train", 2: "train", 3: "test", 4: "test"}
    files = {**images("{c}/{c}_{n}.jpg", splits), "ant/ant_3.jpg": ("val", "ant")}
    rows = (f"{path},{int(c == 'cow')},{['train', 'val', 'test'].index(split)}" for path, (split, c) in files.items())
    return {**files, "metadata.csv": "img_filename,y,split\n" + lines(rows)}


def nih_chest_x_rays():
    """Its header's brackets hold commas, which leave columns called `y`."""
    findings = ["No Finding", "Mass|Edema", "Edema"]
    rows = (f"{IDS[c]:08}_00{n}.png,{findings[IDS[c]]},{n},0.143,0.143" for c, n in PAIRS)
    return {
        **images("images_00{n}/images/{id:08}_00{n}.png"),
        "Data_Entry_2017.csv": "Image Index,Finding Labels,Follow-up #,PixelSpacing[x,y]\n" + lines(rows),
        "BBox_List_2017.csv": "Image Index,Finding Label,Bbox [x,y,w,h]\n"
        + lines(f"00000001_00{n}.png,Mass,2.5,5.1,8.3,7.2" for n in (1, 2)),
        "train_val_list.txt": listed("{id:08}_00{n}.png", HALVES, "train"),
        "test_list.txt": listed("{id:08}_00{n}.png", HALVES, "test"),
    }


@layout(choice="--label-pattern")
def utkface_beside_its_first_part():
    name = "2{id}_1_0_20170109{n}{k}5055733.jpg.chip.jpg"
    return {**images(f"UTKFace/{name}", name="2{id}"), **images(f"crop_part1/{name}", name="2{id}")}


@layout(choice="--labels")
def raf_db():
    return {
        **images("basic/Image/original/{split}_{k:05}.jpg", HALVES, "{id}"),
        **left_out(images("basic/Image/aligned/{split}_{k:05}_aligned.jpg", HALVES)),
        "basic/EmoLabel/list_patition_label.txt": lines(
            f"{HALVES[n]}_{k:05}.jpg {IDS[c]}" for k, (c, n) in enumerate(PAIRS, 1)
        ),
    }


@layout(choice="attributes.weather")
def bdd100k():
    def row(c, n):
        boxes = [{"category": "car", "box2d": {"x1": 1.5, "y1": 2, "x2": 30 + k, "y2": 40}} for k in range(n)]
        return {"name": f"b1c{IDS[c]}-{n}f.jpg", "attributes": {"weather": c, "scene": f"road{n % 2}"}, "labels": boxes}

    files = images("images/100k/{split}/b1c{id}-{n}f.jpg", HALVES)
    for split in "train", "test":
        files[f"labels/bdd100k_labels_images_{split}.json"] = json.dumps(
            [row(c, n) for c, n in PAIRS if HALVES[n] == split]
        )
    return files


@layout()
def isic_2019():
    rows = (f"ISIC_{k:07}," + ",".join(str(float(c == name)) for name in IDS) for k, (c, _) in enumerate(PAIRS, 1))
    return {
        **images("ISIC_2019_Training_Input/ISIC_{k:07}.jpg", dict.fromkeys(HALVES, "train")),
        **images("ISIC_2019_Test_Input/ISIC_1{k:06}.jpg", dict.fromkeys(HALVES, "test"), None),
        "ISIC_2019_Training_GroundTruth.csv": "image,ant,bee,cow\n" + lines(rows),
        "ISIC_2019_Training_Metadata.csv": "image,age_approx,site,sex\n"
        + lines(f"ISIC_{k:07},{k}5.0,arm{k % 2},male" for k in range(1, 13)),
    }


@layout()
def ham10000():
    rows = listed("HAM_{id},ISIC_00{id}{n},{c},histo,{n}0.0,male", HALVES, "train", "test")
    return {
        **images("HAM10000_images_part_{n}/ISIC_00{id}{n}.jpg"),
        "HAM10000_metadata.csv": "lesion_id,image_id,dx,dx_type,age,sex\n" + rows,
    }


@layout(choice="Sex")
def chexpert():
    splits, files = {**HALVES, 3: "val", 4: "val"}, {}
    for path, meaning in images("CheXpert-v1.0-small/{split}/patient{id}{n}/study1/view1_frontal.jpg", splits).items():
        files[path.replace("/val/", "/valid/")] = meaning
    for folder, split in ("train", "train"), ("valid", "val"):
        row = f"CheXpert-v1.0-small/{folder}/patient{{id}}{{n}}/study1/view1_frontal.jpg,{{c}},6{{n}},1.0,,-1.0"
        files[f"CheXpert-v1.0-small/{folder}.csv"] = "Path,Sex,Age,Edema,Fracture,Pneumonia\n" + listed(
            row, splits, split
        )
    return files


@layout()
def leukemia_folds():
    return images("fold_{n}/{c}/UID_{k}.bmp")


@layout()
def aptos():
    return {
        **images("train_images/0a{id}f{n}c.png", dict.fromkeys(HALVES, "train"), "{id}"),
        **images("test_images/9b{id}e{n}d.png", dict.fromkeys(HALVES, "test"), None),
        "train.csv": "id_code,diagnosis\n" + listed("0a{id}f{n}c,{id}", HALVES, "train", "test"),
        "test.csv": "id_code\n" + listed("9b{id}e{n}d", HALVES, "train", "test"),
        "sample_submission.csv": "id_code,diagnosis\n" + listed("9b{id}e{n}d,0", HALVES, "train", "test"),
    }
