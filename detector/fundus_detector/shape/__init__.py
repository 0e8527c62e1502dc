"""The point distribution model of Niemeijer, Abràmoff and van Ginneken, 2007.

Its shapes are left eyes: (..., 16, 2) points in a field that is 530 pixels wide.
"""
