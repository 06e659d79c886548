// page.html wraps the viewer's scripts in this function.
declare function openViewer(): () => void;
