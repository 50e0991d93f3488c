"""Public datasets in miniature."""

import json

import numpy as np
from numpy.lib.recfunctions import repack_fields

from pixmill.system.shell import command_line
from sources.layouts.miniature import HALVES, IDS, PAIRS, THIRDS, cells, images, layout, left_out, lines, listed, matlab


@layout()
def cub_200():
    files = images("CUB/images/00{one}.{c}/{c}_{n}.jpg", HALVES, "00{one}.{c}")
    rows = [*enumerate(files.items(), 1)]
    return {
        **files,
        **left_out(images("CUB/segmentations/00{one}.{c}/{c}_{n}.png")),
        "CUB/images.txt": lines(f"{n} {path.removeprefix('CUB/images/')}" for n, (path, _) in rows),
        "CUB/image_class_labels.txt": lines(f"{n} {name[2]}" for n, (_, (_, name)) in rows),
        "CUB/train_test_split.txt": lines(f"{n} {int(split == 'train')}" for n, (_, (split, _)) in rows),
        "CUB/bounding_boxes.txt": lines(f"{n} 6.0 2.0 30.0 20.0" for n, _ in rows),
        "CUB/parts/part_locs.txt": lines(f"{n} {part} 3.0 {n}.0 1" for n, _ in rows for part in (1, 2)),
        "CUB/attributes/image_attribute_labels.txt": lines(f"{n} {k} 0 3 27.7" for n, _ in rows for k in (1, 2)),
        "CUB/classes.txt": "1 001.ant\n2 002.bee\n3 003.cow\n",
    }


@layout()
def food_101():
    files = images("food/images/{c}/{id}0{n}7.jpg", HALVES)
    for split in "train", "test":
        files[f"food/meta/{split}.txt"] = text = listed("{c}/{id}0{n}7", HALVES, split)
        files[f"food/meta/{split}.json"] = json.dumps({c: [p for p in text.split() if c in p] for c in IDS})
    return {**files, "food/meta/classes.txt": lines(IDS), "food/meta/labels.txt": lines(IDS).title()}


@layout(choice="--label-pattern")
def oxford_pets():
    head = (
        "#Image CLASS-ID SPECIES BREED ID\n#ID: 1:37 Class ids\n#SPECIES: 1:Cat 2:Dog\n" + "#BREED ID: 1-25:Cat\n" * 3
    )
    row = "{c}_{n} {one} 1 {one}"
    return {
        **images("images/{c}_{n}.jpg", HALVES),
        **left_out(images("annotations/trimaps/{c}_{n}.png")),
        "annotations/list.txt": head + listed(row, HALVES, "train", "test"),
        "annotations/trainval.txt": listed(row, HALVES, "train"),
        "annotations/test.txt": listed(row, HALVES, "test"),
    }


@layout()
def oxford_flowers():
    numbers = {split: [4 * IDS[c] + n for c, n in PAIRS if THIRDS[n] == split] for split in THIRDS.values()}
    return {
        **images("jpg/image_{k:05}.jpg", THIRDS, "{one}"),
        "imagelabels.mat": matlab(labels=[IDS[c] + 1 for c, _ in PAIRS]),
        "setid.mat": matlab(trnid=numbers["train"], valid=numbers["val"], tstid=numbers["test"]),
    }


@layout()
def stanford_cars():
    rows = [(5, IDS[c] + 1, f"{4 * IDS[c] + n:05}.jpg") for c, n in PAIRS]
    table = np.array(rows, [("bbox_x1", object), ("class", object), ("fname", object)])
    return {
        **images("cars_train/{k:05}.jpg", dict.fromkeys(HALVES, "train")),
        **images("cars_test/{k:05}.jpg", dict.fromkeys(HALVES, "test")),
        "devkit/cars_meta.mat": matlab(class_names=cells(IDS)),
        "devkit/cars_train_annos.mat": matlab(annotations=table),
        "devkit/cars_test_annos.mat": matlab(annotations=repack_fields(table[["bbox_x1", "fname"]])),
        "cars_test_annos_withlabels.mat": matlab(annotations=table),
    }


@layout()
def stanford_dogs():
    files = images("Images/n0{id}-{c}/n0{id}_{n}.jpg", HALVES, "n0{id}-{c}")
    for name, splits in ("train", ["train"]), ("test", ["test"]), ("file", ["train", "test"]):
        paths = listed("n0{id}-{c}/n0{id}_{n}.jpg", HALVES, *splits).split()
        files[f"{name}_list.mat"] = matlab(file_list=cells(paths), labels=[int(path[2]) + 1 for path in paths])
    return {**files, "Annotation/n00-ant/n00_1": "<annotation/>"}


@layout()
def tiny_imagenet():
    return {
        **images("train/{c}/images/{c}_{n}.JPEG", dict.fromkeys(HALVES, "train")),
        **images("val/images/val_{k}.JPEG", dict.fromkeys(HALVES, "val")),
        **images("test/images/test_{k}.JPEG", dict.fromkeys(HALVES, "test"), None),
        **{f"train/{c}/{c}_boxes.txt": lines(f"{c}_{n}.JPEG\t{n}\t5\t60\t40" for n in HALVES) for c in IDS},
        "val/val_annotations.txt": lines(f"val_{k}.JPEG\t{c}\t{k}\t3\t50\t40" for k, (c, _) in enumerate(PAIRS, 1)),
        "wnids.txt": "bee\nant\ncow\n",
        "words.txt": "ant\temmet, pismire\nbee\tbee\ncow\tcow, moo-cow\neel\teel\n",
    }


@layout()
def imagenet_from_kaggle():
    top, name = "ILSVRC/Data/CLS-LOC", "n0000000{id}"
    solution = (f"ILSVRC2012_val_{k:08},n0000000{IDS[c]} 1 2 30 40 " for k, (c, _) in enumerate(PAIRS, 1))
    return {
        **images(f"{top}/train/{name}/{name}_{{n}}.JPEG", dict.fromkeys(HALVES, "train"), name),
        **images(f"{top}/val/ILSVRC2012_val_{{k:08}}.JPEG", dict.fromkeys(HALVES, "val"), name),
        **images(f"{top}/test/ILSVRC2012_test_{{k:08}}.JPEG", dict.fromkeys(HALVES, "test"), None),
        "ILSVRC/ImageSets/CLS-LOC/val.txt": lines(f"ILSVRC2012_val_{k:08} {k}" for k in range(1, 13)),
        "LOC_val_solution.csv": "ImageId,PredictionString\n" + lines(solution),
        "LOC_train_solution.csv": "ImageId,PredictionString\n"
        + listed(f"{name}_{{n}},{name} 1 2 3 4", HALVES, "train"),
        "LOC_sample_submission.csv": "ImageId,PredictionString\nILSVRC2012_test_00000001,n00000001 1 2 3 4\n",
    }


@layout()
def places365():
    return {
        **images("data_256/{c[0]}/{c}/outdoor/0000000{n}.jpg", dict.fromkeys(HALVES, "train"), "{c}/outdoor"),
        **images("val_256/Places365_val_{k:08}.jpg", dict.fromkeys(HALVES, "val"), "{c}/outdoor"),
        "places365_train_standard.txt": listed("/{c[0]}/{c}/outdoor/0000000{n}.jpg {id}", HALVES, "train", "test"),
        "places365_val.txt": lines(f"Places365_val_{k:08}.jpg {IDS[c]}" for k, (c, _) in enumerate(PAIRS, 1)),
        **images("test_256/Places365_test_{k:08}.jpg", dict.fromkeys(HALVES, "test"), None),
        "places365_test.txt": lines(f"Places365_test_{k:08}.jpg" for k in range(1, 13)),
        "categories_places365.txt": lines(f"/{c[0]}/{c}/outdoor {IDS[c]}" for c in IDS),
    }


@layout(choice="Training_01")
def sun397():
    files = images("SUN397/{c[0]}/{c}/sun_{c}{n}.jpg", HALVES)
    for name, split in (
        ("Training_01", "train"),
        ("Testing_01", "test"),
        ("Training_02", "test"),
        ("Testing_02", "train"),
    ):
        files[f"Partitions/{name}.txt"] = listed("/{c[0]}/{c}/sun_{c}{n}.jpg", HALVES, split)
    return {**files, "SUN397/ClassName.txt": lines(f"/{c[0]}/{c}" for c in IDS)}


@layout(choice="train1.txt")
def dtd():
    files, other = (
        images("dtd/images/{c}/{c}_000{n}.jpg", THIRDS),
        dict(zip(THIRDS, [*THIRDS.values()][::-1], strict=True)),
    )
    for split in THIRDS.values():
        files[f"dtd/labels/{split}1.txt"] = listed("{c}/{c}_000{n}.jpg", THIRDS, split)
        files[f"dtd/labels/{split}2.txt"] = listed("{c}/{c}_000{n}.jpg", other, split)
    return {**files, "dtd/labels/labels_joint_anno.txt": listed("{c}/{c}_000{n}.jpg {c} bee ", THIRDS, "train", "val")}


@layout(choice="variant")
def fgvc_aircraft():
    files = images("data/images/00{id}500{n}.jpg", THIRDS)
    variants = {"ant": "707-320", "bee": "Cessna 172", "cow": "F/A-18"}
    files = {path: (split, variants[name]) for path, (split, name) in files.items()}
    files["data/variants.txt"] = lines(variants.values())
    for split in "train", "val", "test", "trainval":
        wanted = ("train", "val") if split == "trainval" else (split,)
        files[f"data/images_{split}.txt"] = listed("00{id}500{n}", THIRDS, *wanted)
        files[f"data/images_variant_{split}.txt"] = listed("00{id}500{n} {{{c}}}", THIRDS, *wanted).format(**variants)
        files[f"data/images_manufacturer_{split}.txt"] = listed("00{id}500{n} {c}", THIRDS, *wanted).replace(
            "ant", "bee"
        )
    return {**files, "data/images_box.txt": listed("00{id}500{n} 3 {n} 100 90", THIRDS, *THIRDS.values())}


@layout()
def caltech_101():
    return {**images("101_ObjectCategories/{c}/image_000{n}.jpg"), "Annotations/ant/annotation_0001.mat": b"MATLAB "}


@layout()
def eurosat():
    return images("2750/{c}/{c}_{n}.jpg")


@layout(choice="GT-final_test.csv")
def gtsrb_without_its_training_tables():
    files = {path: meaning for path, meaning in gtsrb().items() if "/GT-" not in path}
    return {path: (v[0], str(int(v[1]))) if isinstance(v, tuple) else v for path, v in files.items()}


@layout()
def gtsrb():
    head = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\n"
    rows = {k: lines(f"00000_{n:05}.ppm;64;48;5;5;58;42;{k}" for n in HALVES) for k in IDS.values()}
    return {
        **{f"GTSRB/Training/{k:05}/GT-{k:05}.csv": head + text for k, text in rows.items()},
        **images("GTSRB/Training/{id:05}/00000_{n:05}.ppm", dict.fromkeys(HALVES, "train"), "{id:05}"),
        **images("GTSRB/Final_Test/Images/{k:05}.ppm", dict.fromkeys(HALVES, "test"), "{id:05}"),
        "GT-final_test.csv": head + lines(f"{k:05}.ppm;64;48;5;5;58;42;{IDS[c]}" for k, (c, _) in enumerate(PAIRS, 1)),
    }


@layout(choice="identity")
def celeba():
    splits = {1: "train", 2: "train", 3: "train", 4: "val"}
    files = {**images("img_align_celeba/{k:06}.jpg", splits, "{one}"), "img_align_celeba/000012.jpg": ("test", "3")}
    rows = [(path[-10:], split, name) for path, (split, name) in files.items()]
    marks = (f"{file} -1  1 {(-1) ** k:2} {(-1) ** (k // 2):2}" for k, (file, _, _) in enumerate(rows))
    return {
        **files,
        "list_attr_celeba.txt": "12\nBald Male Smiling Young \n" + lines(marks),
        "list_bbox_celeba.txt": "12\nimage_id x_1 y_1 width height\n"
        + lines(f"{file}    9{k}  71 2{k}6 313" for k, (file, _, _) in enumerate(rows)),
        "identity_CelebA.txt": lines(f"{file} {name}" for file, _, name in rows),
        "list_eval_partition.txt": lines(f"{file} {['train', 'val', 'test'].index(split)}" for file, split, _ in rows),
    }


@layout(choice="train2018.json")
def inaturalist_2018():
    splits = {**HALVES, 3: "val", 4: "val"}
    files = images("train_val2018/Insecta/{id}/{c}{n}f0.jpg", splits)
    files = {path.replace("Insecta/2", "Mammalia/2"): meaning for path, meaning in files.items()}
    for split, rows in {
        split: [row for row in files.items() if row[1][0] == split] for split in splits.values()
    }.items():
        stored = {
            "images": [{"id": k, "file_name": path} for k, (path, _) in enumerate(rows)],
            "annotations": [{"image_id": k, "category_id": IDS[name]} for k, (_, (_, name)) in enumerate(rows)],
            "categories": [{"id": number, "name": name} for name, number in IDS.items()],
        }
        files[f"{split}2018.json"] = json.dumps(stored)
    return files


@layout(choice="--label-pattern")
def dogs_vs_cats():
    return {
        **images("train/{c}.{n}.jpg", dict.fromkeys(HALVES, "train")),
        **images("test1/{k}.jpg", dict.fromkeys(HALVES, "test"), None),
        "sampleSubmission.csv": "id,label\n" + lines(f"{k},0" for k in range(1, 13)),
    }


@layout()
def mit_indoor():
    return {
        **images("Images/{c}/{c}_{n}.jpg", HALVES),
        **left_out(images("Images/{c}/spare_{n}.jpg")),
        "TrainImages.txt": listed("{c}/{c}_{n}.jpg", HALVES, "train"),
        "TestImages.txt": listed("{c}/{c}_{n}.jpg", HALVES, "test"),
    }


@layout(choice="[^/]+/([^/]+)/")
def domainnet():
    files = {}
    for domain in "clipart", "sketch":
        files |= images(f"{domain}/{{c}}/{domain}_{{id}}_{{n}}.jpg", HALVES)
        for split in "train", "test":
            files[f"{domain}_{split}.txt"] = listed(f"{domain}/{{c}}/{domain}_{{id}}_{{n}}.jpg {{id}}", HALVES, split)
    return files


@layout()
def intel_scenes():
    return {**images("seg_{split}/seg_{split}/{c}/{k}.jpg", HALVES), **left_out(images("seg_pred/seg_pred/{k}.jpg"))}


@layout()
def imagenette():
    splits = {**HALVES, 3: "val", 4: "val"}
    rows = (f"{splits[n]}/{c}/{c}_{n}.JPEG,{c},{'ant' if n == 1 else c},{splits[n] == 'val'}" for c, n in PAIRS)
    table = "path,noisy_labels_0,noisy_labels_25,is_valid\n" + lines(rows)
    return {**images("{split}/{c}/{c}_{n}.JPEG", splits), "noisy_imagenette.csv": table}


@layout(choice=command_line(["^([^/]+)/"]))
def mvtec_ad():
    return {
        **images("{c}/train/good/00{n}.png", dict.fromkeys(HALVES, "train")),
        **images("{c}/test/good/00{n}.png", dict.fromkeys(HALVES, "test")),
        **images("{c}/test/cut/00{n}.png", dict.fromkeys(HALVES, "test")),
        **left_out(images("{c}/ground_truth/cut/00{n}_mask.png")),
    }
