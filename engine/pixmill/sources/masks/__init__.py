"""Reads segmentation masks, and decides which class each pixel value stands for."""
