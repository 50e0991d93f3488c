"""Count the photos on which a pretrained timm model predicts the same through pixmill's DataLoader and PyTorch's.

    python bench/dataloader_agreement.py PHOTOS [--model resnet18.a1_in1k]

PHOTOS is a folder of folders. The transform is the model's own for evaluation, and timm downloads the weights.
"""

import argparse

import timm
import torch
from torchvision.datasets import ImageFolder

from pixmill.torch import DataLoader


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    arguments = parser.parse_args()
    model = timm.create_model(arguments.model, pretrained=True).eval()
    dataset = ImageFolder(arguments.photos, timm.data.create_transform(**timm.data.resolve_data_config(model=model)))
    loaders = DataLoader(dataset, 25), torch.utils.data.DataLoader(dataset, 25)
    print(loaders[0].explain())
    with torch.no_grad():
        ours, theirs = (torch.cat([model(images).argmax(1) for images, _ in loader]) for loader in loaders)
    print(f"The predictions agree on {int((ours == theirs).sum())} of {len(dataset)} photos.")


if __name__ == "__main__":
    main()
