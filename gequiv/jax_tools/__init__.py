"""Helpers for arrays, trees and traced programs, which compute no layer."""
