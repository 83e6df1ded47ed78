"""Finds the first slow commit of TransferQueue."""
