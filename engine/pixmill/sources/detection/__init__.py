"""Sources with boxes: YOLO, COCO and Pascal VOC."""
