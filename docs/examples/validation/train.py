"""A classifier with two faults, for the guide "Find why validation is poor"."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_loaders():
    labels = torch.randint(4, (400,))
    images = torch.rand(400, 3, 8, 8) * 120 + labels.view(-1, 1, 1, 1) * 40
    train_set = TensorDataset(images[:320] / 255, labels[:320])
    val_set = TensorDataset(images[320:], labels[320:])
    return DataLoader(train_set, batch_size=16, shuffle=True), DataLoader(val_set, batch_size=16)


def main():
    torch.manual_seed(0)
    train_loader, val_loader = make_loaders()
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 4))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    for _ in range(10):
        model.train()
        for images, labels in train_loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        with torch.no_grad():
            right = sum((model(images).argmax(1) == labels).sum() for images, labels in val_loader)
        print(f"validation accuracy: {right / len(val_loader.dataset):.0%}")


if __name__ == "__main__":
    main()
