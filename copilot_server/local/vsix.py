"""Packages the VS Code extension. It has no dependencies, so a .vsix is only its files and a manifest in a zip."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

from copilot_server.errors import UserError
from copilot_server.local.editors import configs_folder

EXTENSION = "copilot-server.copilot-server"
_CODE_SECONDS = 120
_MANIFEST = """\
<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="{name}" Version="{version}" Publisher="{publisher}"/>
    <DisplayName>{displayName}</DisplayName>
    <Description>{description}</Description>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Assets>
    <Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/>
  </Assets>
</PackageManifest>
"""
_CONTENT_TYPES = """\
<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".md" ContentType="text/markdown"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
"""


def write_vsix(target: Path) -> None:
    folder = configs_folder() / "vscode"
    package = json.loads((folder / "package.json").read_text(encoding="utf-8"))
    fields = {name: escape(str(value)) for name, value in package.items()}
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as vsix:
            vsix.writestr("extension.vsixmanifest", _MANIFEST.format_map(fields))
            vsix.writestr("[Content_Types].xml", _CONTENT_TYPES)
            for file in (folder / "package.json", folder / "README.md", *sorted(folder.glob("*.js"))):
                vsix.write(file, f"extension/{file.name}")
    except OSError as error:
        raise UserError(f"cannot write the extension to {target}: {error.strerror}") from None


def run_code(success: str, *arguments: str) -> str:
    """Runs VS Code's command. Returns `success`, or else what is left for the user to do."""
    on_mac = "/Applications/Visual Studio Code.app/Contents/Resources/app/bin"
    cause = "VS Code's `code` command was not found"
    if program := shutil.which("code") or shutil.which("code", path=on_mac):
        try:
            subprocess.run([program, *arguments], check=True, capture_output=True, timeout=_CODE_SECONDS)
            return success
        except (OSError, subprocess.SubprocessError):
            cause = f"{program} failed"
    return f"{cause}, so run this yourself: {subprocess.list2cmdline(['code', *arguments])}"


if __name__ == "__main__":
    write_vsix(Path(sys.argv[1]))
